"""The steps of the story: the gate, the payload's intake and the fan-out."""
