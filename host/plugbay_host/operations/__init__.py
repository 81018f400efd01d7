"""What an operator sees and changes in a running host, whether by the API or in chat."""
