package xmldoc

import "testing"

func TestWhatXMLCanHoldComesBackUnchanged(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, "a <b> & \"c\" ]]>": true, "\t\r\n": true, "é\uFFFD\U0001F600": true, "<!DOCTYPE a>": true,
		"\x00": false, "a\x1f": false, "\xff": false, "\xef\xbf": false, "\uFFFE": false, "é\uFFFF": false,
	} {
		if CanHold(text) != want {
			t.Errorf("CanHold(%q) is not %v", text, want)
		}
		e := New("a")
		AddEach(e, "b", 2, func(int) string { return text })
		read, err := Read(Bytes(e))
		if same := err == nil && len(read.Child) == 2 && Text(read.ChildElements()[1]) == text; same != want {
			t.Errorf("%q comes back unchanged: %v, %v", text, same, err)
		}
	}
}
