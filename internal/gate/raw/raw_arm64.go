package raw

const prlimit = 261
