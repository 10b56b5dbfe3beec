console.log(1);
console.log("total", 2 + 3);
