"""What is on offer beside tools: resources and prompts."""
