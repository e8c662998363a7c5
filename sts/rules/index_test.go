package rules

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"hansa/sts/claims"
)

func issuedBy(t *testing.T, text string, input claims.List, o Options) (values []string) {
	t.Helper()
	set, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	issued, err := set.Run(t.Context(), input, o)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range issued {
		values = append(values, c.Type+"="+c.Value)
	}
	return values
}

// A rule that runs alone uses no index.
func TestManyRulesPickWhatEachWouldAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	words := []string{"kit", "KIT", "\u212Ait", "kİt", "kıt", "kit\n", "k.t", `k\t`, "k-t", "ſ", "s", "σ", "ς", "Σ", ""}
	word := func() string { return words[random.IntN(len(words))] }
	var input claims.List
	for range 200 {
		input = append(input, claims.New(word(), word()))
	}
	for _, o := range []Options{{}, {IgnoreCase: true}} {
		var all string
		var want []string
		for range 300 {
			var tests []string
			for _, field := range []string{"Type", "Value"}[random.IntN(2):] {
				form := []string{`== "%s"`, `!= "%s"`, `=~ "^(?i)%s$"`, `=~ "^%s$"`, `!~ "^%s$"`, `=~ "^k\.t$|%s"`, `=~ "^k\\t%.0s$"`}[random.IntN(7)]
				tests = append(tests, field+" "+fmt.Sprintf(form, strings.TrimSpace(word())))
			}
			rule := "c:[" + strings.Join(tests, ", ") + "] => issue(claim = c);\n"
			all, want = all+rule, append(want, issuedBy(t, rule, input, o)...)
		}
		if got := issuedBy(t, all, input, o); !slices.Equal(got, want) || len(want) < 1000 {
			t.Errorf("with %+v, %d claims and not %d", o, len(got), len(want))
		}
	}
}

func TestLettersThatFoldTogetherShareAKey(t *testing.T) {
	for r := range unicode.MaxRune {
		if other := unicode.SimpleFold(r); other != r && key(string(r)) != key(string(other)) {
			t.Errorf("%U and %U", r, other)
		}
	}
}

func TestHundredsOfRulesOverThousandsOfClaims(t *testing.T) {
	var input claims.List
	var text strings.Builder
	for i := range 5000 {
		if input = append(input, claims.New(claims.GroupSID, fmt.Sprint("S-1-5-21-", i))); i%10 == 0 {
			fmt.Fprintf(&text, `c:[Type == "%s", Value =~ "^(?i)s-1-5-21-%d$", Issuer == "LOCAL AUTHORITY"] => add(Type = "made", Value = "r%[2]d");
				c:[Type == "made", Value == "r%[2]d"] => issue(Type = "role", Value = c.Value);`, claims.GroupSID, i)
		}
	}
	if got := issuedBy(t, text.String(), input, Options{}); len(got) != 500 || got[499] != "role=r4990" {
		t.Errorf("got %d roles", len(got))
	}
}
