#!/bin/bash
# A fork bomb that gives up at the number that it is told. Its children only wait.
read -r most
exec 3<> <(:)
for ((i = 0; i < most; i++)); do
	read -r -u 3 &
done
echo all started
