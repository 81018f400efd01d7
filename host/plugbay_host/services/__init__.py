"""What stands behind the capabilities that are not about messages: tables, memory, stickers, rendering."""
