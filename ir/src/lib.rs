//! A sea-of-nodes IR and its optimizer.
