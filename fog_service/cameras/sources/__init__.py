"""Where frames come from. A feed yields the frames worth a look, and queues none."""
