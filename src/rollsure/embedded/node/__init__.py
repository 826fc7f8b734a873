"""The scheduler and the kubelet."""
