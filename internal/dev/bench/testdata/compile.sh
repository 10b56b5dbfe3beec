#!/bin/bash
set -eu
cat >primes.c <<'END'
#include <stdio.h>
#include <stdlib.h>

int main(void) {
	int count = 0;
	char *crossed = calloc(1000, 1);
	for (int i = 2; i < 1000; i++) {
		count += !crossed[i];
		for (int j = 2 * i; j < 1000; j += i)
			crossed[j] = 1;
	}
	printf("%d primes\n", count);
}
END
gcc -O2 -o primes primes.c
./primes
