"""The bot's long-term memory: the operator's documents, and what plugins have saved."""
