"""Set-based SQL statements. The caller owns the transaction."""
