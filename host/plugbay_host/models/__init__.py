"""The operator's language models: who serves which task, at what cost."""
