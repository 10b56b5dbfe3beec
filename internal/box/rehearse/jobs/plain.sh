#!/bin/bash
echo 1
total=$((2 + 3))
echo "total $total"
