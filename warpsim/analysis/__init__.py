"""From a trace and an output to metrics and judgements."""
