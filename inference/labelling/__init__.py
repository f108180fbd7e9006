"""From draws with arbitrary labels to persons and topics that keep theirs."""
