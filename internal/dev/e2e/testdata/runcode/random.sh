#!/bin/bash
echo "RANDOM $RANDOM.$RANDOM.$RANDOM"
(echo "subshell $RANDOM.$RANDOM.$RANDOM")
