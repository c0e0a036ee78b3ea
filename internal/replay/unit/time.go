package unit

import "strconv"

// AppendTime appends nanoseconds in the largest unit that leaves a whole part, such as 1.250 ms.
func AppendTime(dst []byte, nanoseconds uint64) []byte {
	for _, u := range [...]struct {
		size uint64
		name string
	}{{1e9, " s"}, {1e6, " ms"}, {1e3, " us"}} {
		if nanoseconds >= u.size {
			return append(strconv.AppendFloat(dst, float64(nanoseconds)/float64(u.size), 'f', 3, 64), u.name...)
		}
	}
	return append(strconv.AppendUint(dst, nanoseconds, 10), " ns"...)
}

// Time is [AppendTime] as a string.
func Time(nanoseconds uint64) string { return string(AppendTime(nil, nanoseconds)) }
