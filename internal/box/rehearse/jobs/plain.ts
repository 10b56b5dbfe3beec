const values: number[] = [1, 2, 3];
console.log(values.map((n: number): string => `${n * 2}`).join(", "));
