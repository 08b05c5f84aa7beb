"""What runs only inside the frozen app: its start-up, and the steps that the installers call."""
