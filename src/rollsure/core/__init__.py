"""The basics that every layer shares: objects, selectors, units and errors."""
