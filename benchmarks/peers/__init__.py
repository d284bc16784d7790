"""The programs that Tillwatch is measured against."""
