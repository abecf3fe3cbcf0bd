"""What an autoscaler can buy, and which group to buy from."""
