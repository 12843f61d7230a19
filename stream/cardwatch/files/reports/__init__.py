"""Self-contained HTML pages: a shared shell and charts, and the backtest that is built from them."""
