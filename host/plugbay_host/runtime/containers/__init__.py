"""Building and running containers with Podman or Docker."""
