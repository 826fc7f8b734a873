"""The controller manager. Each controller is woken by writes or by a timer, and never polls."""
