"""From a pending pod to a Binding: decisions are made one at a time, and the writes go out behind them."""
