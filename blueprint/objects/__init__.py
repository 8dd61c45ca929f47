"""Plan in, Kubernetes objects out, as plain data: one module for each upstream system."""
