"""Messages to people: rules on regions and cameras' problems, sent through Apprise."""
