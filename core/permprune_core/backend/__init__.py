"""What a back end must do, and the records that it exchanges with the rules."""
