package safe

import "testing"

func TestCellStaysText(t *testing.T) {
	for field, want := range map[string]string{
		"main": "main", "-1": "-1", "+12.50%": "+12.50%", "-": "-",
		"=1+1": "'=1+1", " =1+1": "' =1+1", "-bash": "'-bash", "@SUM(A1)": "'@SUM(A1)", "+inf": "'+inf", "-1+1": "'-1+1",
		`operator""_x`: `"operator""""_x"`, `="a",b`: `"'=""a"",b"`, "\t=1": `\t=1`,
	} {
		if got := Cell(field, ","); got != want {
			t.Errorf("%q: got %s, want %s", field, got, want)
		}
	}
	if got := Remark(`a,=1+1, "b,c`, ","); got != `a,'=1+1,' "b,c` {
		t.Errorf("got %s", got)
	}
}
