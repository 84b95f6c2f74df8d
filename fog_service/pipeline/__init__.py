"""From pictures to answers, or to a round. It knows nothing of HTTP."""
