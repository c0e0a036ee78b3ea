package raw

const prlimit = 302
