"""What each page of the console asks of the fleet. The markup is in ../templates."""
