"""What a manifest declares as data: prompts, personas, workflows, skills and sources."""
