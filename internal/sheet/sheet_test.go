package sheet

import "testing"

func TestNamesStayText(t *testing.T) {
	for name, want := range map[string]string{
		"ana": "ana", "": "", "Ñandú": "Ñandú", "ana@example.org": "ana@example.org", "marketing": "marketing", "s3://a/b": "s3://a/b",
		"=1+1": "'=1+1", "+1": "'+1", "-x": "'-x", "@sum": "'@sum", "\t=1": "'\t'=1", "\u00a0=1x": "'\u00a0=1x", "＝1": "'＝1",
		"007": "'007", "1e5": "'1e5", "mar-1": "'mar-1", "TRUE": "'TRUE", "a;=1": "a;'=1", "a\n\"@x": "a\n'\"@x",
	} {
		if got := Text(name); got != want {
			t.Errorf("%q became %q, want %q", name, got, want)
		}
	}
	if got := Number(1e-7+2e-7) + " " + Number(0.1+0.2); got != "0.0000003 0.3" {
		t.Error(got)
	}
}
