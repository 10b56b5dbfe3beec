#!/bin/sh
# Makes a repository as Git LFS would, with no need for it on the host. Only the
# newer of big.bin's two versions has been fetched.
git init -q lfs
cd lfs || exit
echo '*.bin filter=lfs diff=lfs merge=lfs -text' >.gitattributes
for lines in 1000 2000; do
	seq $lines >big.bin
	id=$(sha256sum <big.bin | cut -c-64)
	printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %s\n' "$id" "$(wc -c <big.bin)" >.git/pointer
	GIT_CONFIG_NOSYSTEM=1 git -c filter.lfs.clean='cat .git/pointer' add .
	GIT_CONFIG_NOSYSTEM=1 git -c filter.lfs.clean='cat .git/pointer' commit -qm "$lines lines"
done
