package config

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

type example struct {
	Inputs List     `yaml:"inputs"`
	Wait   Duration `yaml:"wait"`
	Memory Bytes    `yaml:"memory"`
	Sites  []struct {
		Name  string  `yaml:"name"`
		Price float64 `yaml:"price"`
	} `yaml:"sites"`
}

const clean = `# A comment.
inputs: [a]
wait: 90s
memory: 2 KiB
sites:
  - name: one
  - name: two
    price: 0.5
`

func load(t *testing.T, text string) (example, *File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "x.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var v example
	file, err := Load(path, &v)
	return v, file, err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, _, err := load(t, clean)
	if err != nil || time.Duration(want.Wait) != 90*time.Second || want.Memory != 2048 || want.Sites[1].Price != 0.5 {
		t.Fatalf("the clean file gave %+v, %v", want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":             "\uFEFF" + clean,
		"UTF-16":          utf16,
		"blank lines":     strings.ReplaceAll(clean, "\n", "  \n\n"),
		"no last newline": strings.TrimSpace(clean),
		"markers":         "---\n" + clean + "...\n",
		"title":           "# Title\n---\n" + clean + "---\n",
		"one for a list":  strings.Replace(clean, "[a]", "a", 1),
	} {
		if got, _, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v, %v", name, got, err)
		}
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"inputs:", "input:", `x.yaml:2: unknown setting "input"; did you mean "inputs"?`},
		{"wait:", "Wait:", `x.yaml:3: unknown setting "Wait"; did you mean "wait"?`},
		{"    price", "price", `x.yaml:8: unknown setting "price" here; check its indentation`},
		{"0.5", "0,5", `x.yaml:8: sites[1].price: should be a number, such as 0.09`},
		{"90s", "90", `x.yaml:3: wait: "90" is not a duration`},
		{"2 KiB", "lots", `x.yaml:4: memory: "lots" is not a size`},
		{"[a]", "{a: b}", `x.yaml:2: inputs: should be a list`},
		{"wait: 90s", "inputs: b", `x.yaml:3: mapping key "inputs" already defined`},
		{"wait: 90s", "---\nwait: 90s", `x.yaml:4: a second YAML document`},
		{clean, "# nothing\n", `x.yaml: the file is empty`},
		{"[a]", strings.Repeat("[", 10_000), `x.yaml:2: nested more than 100 deep`},
		{"[a]", "\n" + strings.Repeat("- ", 10_000), `x.yaml:3: nested more than 100 deep`},
		{"[a]", strings.Repeat("a", MaxSize), `is larger than 4 MiB`},
	} {
		for _, end := range []string{"\n", "\r\n"} {
			_, _, err := load(t, strings.ReplaceAll(strings.Replace(clean, c.old, c.new, 1), "\n", end))
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%.20q gave %v; want %s", c.new, err, c.want)
			}
		}
	}
}

func TestLocate(t *testing.T) {
	_, file, _ := load(t, clean)
	for path, want := range map[string]string{
		"price":        "x.yaml:8: sites[1].price: wrong",
		"missing.deep": "x.yaml:7: sites[1].missing.deep: wrong",
	} {
		if err := file.Locate(Within("sites[1]", Errorf(path, "wrong"))); !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestWhatCannotBeSeenIsNamed(t *testing.T) {
	for text, want := range map[string]string{"a:\n\tb: c\n": "x.yaml:2: the line is indented with a tab", "a: b\nc:\u00a0d\ne: f\n": "x.yaml:2: the line has a no-break space"} {
		if _, _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestTextKeepsItsSpelling(t *testing.T) {
	for _, spelling := range []string{"007", "1.10", "0x1F", "1_000", "+49", "1e3", "1000000.5", "12345678901234567890123"} {
		var v struct {
			Group  string `yaml:"group"`
			Groups List   `yaml:"groups"`
		}
		path := filepath.Join(t.TempDir(), "a.yaml")
		if err := os.WriteFile(path, []byte("group: "+spelling+"\ngroups: [a, "+spelling+"]"), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path, &v); err != nil || v.Group != spelling || v.Groups[1] != spelling {
			t.Errorf("%s is read as %v, %v", spelling, v, err)
		}
	}
}

// timed has the kinds of value that the decoder reads back from the file's tokens.
type timed struct {
	Entries []struct {
		Wait  Duration `yaml:"wait"`
		Count int      `yaml:"count"`
	} `yaml:"entries"`
}

func loadTimed(t *testing.T, text string) (v timed, err error) {
	path := filepath.Join(t.TempDir(), "a.yaml")
	if err := os.WriteFile(path, []byte("entries:\n"+text), 0o644); err != nil {
		t.Fatal(err)
	}
	_, err = Load(path, &v)
	return v, err
}

func TestValuesInEveryForm(t *testing.T) {
	for _, text := range []string{
		"- {wait: 2s, count: 3}",
		"- wait: '2s' # a comment\n  # another\n  count: \"3\"",
		"- wait: >-\n    2s\n  count:\n    3",
		"- wait: !!str 2s\n  count: &unused 3",
		"- {wait: &w 2s, count: &c 3}\n- {wait: *w, count: *c}",
	} {
		v, err := loadTimed(t, text)
		if last := len(v.Entries) - 1; err != nil || v.Entries[last].Wait.Seconds() != 2 || v.Entries[last].Count != 3 {
			t.Errorf("%q is read as %v, %v", text, v, err)
		}
	}
	for _, text := range []string{"- wait: [2s]", "- wait: {2s: a}", "- wait:\n    2s: a", "- wait:\n  - 2s", "- count: [3]", "- count:\n  - 3", "- count:\n    3: a"} {
		if v, err := loadTimed(t, text); err == nil || strings.Contains(err.Error(), "Unmarshaler") {
			t.Errorf("%q is read as %v, %v", text, v, err)
		}
	}
}

func TestWorkGrowsWithTheFile(t *testing.T) {
	allocated := func(entries int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if _, err := loadTimed(t, strings.Repeat("- {wait: 2s, count: 3}\n", entries)); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(100), allocated(1000); large > 20*small {
		t.Errorf("ten times the entries take %d times the memory", large/small)
	}
}
