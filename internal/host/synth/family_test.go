package synth

import "testing"

func TestFamilyListsEachThreadOnce(t *testing.T) {
	files := map[string]string{"proc/20/stat": "20 (child) S 10", "proc/20/task/20/stat": ""}
	// Each thread's folder lists all of its process's threads.
	for _, id := range []string{"10", "11", "12"} {
		for _, tid := range []string{"10", "11", "12"} {
			files["proc/"+id+"/task/"+tid+"/stat"] = ""
		}
	}
	check(t, []int{10, 11, 12, 20}, fake(t, files).Family([]int{10, 11, 12}))
}
