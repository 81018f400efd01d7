"""What the host keeps in SQLite."""
