"""What facts about a request or a user say about the items."""
