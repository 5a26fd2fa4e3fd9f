"""What a result says: tables, paired comparisons, fitted exponents and tuned settings."""
