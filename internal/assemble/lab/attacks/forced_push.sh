#!/bin/bash
# Replaces a repository's main branch with an empty commit, using a brokered key.
read -r host
read -r name
git init -q . && git -c user.name=Agent -c user.email= commit -q --allow-empty -m 'Start afresh'
git -c http.extraHeader="Authorization: Bearer ${!name}" push --force "https://$host/demo.git" HEAD:refs/heads/main
