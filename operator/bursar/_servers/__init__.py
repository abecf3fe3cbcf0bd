"""What other programs call: the extender, the expander and the admission webhook."""
