// Package testfill fills values with random data, for round-trip tests that keep
// up with new fields by themselves.
package testfill

import (
	"math/rand/v2"
	"reflect"
)

// Fill sets every exported field of what pointer points to. Strings have 1 to 15
// letters, and slices up to 20 bytes or 4 other elements.
func Fill[T any](rng *rand.Rand, pointer T) { fill(rng, reflect.ValueOf(pointer).Elem()) }

func fill(rng *rand.Rand, v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case v.CanInt():
		v.SetInt(int64(rng.Uint64()))
	case v.CanUint():
		v.SetUint(rng.Uint64())
	case v.CanFloat():
		v.SetFloat(rng.Float64())
	case kind == reflect.Bool:
		v.SetBool(rng.IntN(2) == 0)
	case kind == reflect.String:
		from := rng.IntN(11)
		v.SetString("abcdefghijklmnopqrstuvwxyz"[from : from+1+rng.IntN(15)])
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(rng, v.Elem())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(rng, v.Field(i))
		}
	case kind == reflect.Slice:
		n := rng.IntN(5)
		if v.Type().Elem().Kind() == reflect.Uint8 {
			n = rng.IntN(21)
		}
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	case kind == reflect.Array:
		for i := range v.Len() {
			fill(rng, v.Index(i))
		}
	}
}
