"""`bursar status`: whether bursar is working, and how to mend what is not."""
