package stores

import (
	"bytes"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"hansa/internal/database"
	"hansa/internal/database/dbtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSQLKeepsAValueAValue(t *testing.T) {
	dbtest.EachSource(t, func(t *testing.T, source string) {
		db, err := database.Open(t.Context(), source)
		check(t, err)
		defer db.Close()
		_, err = db.Exec(t.Context(), `CREATE TABLE people (name TEXT, role TEXT, level BIGINT);
			INSERT INTO people VALUES ('ana', 'reader', 1), ('ana', NULL, 2), ('o''{1}', 'writer', 3)`)
		check(t, err)
		store := &SQL{Source: source}
		defer store.Close()
		for name, want := range map[string][][]string{
			"ana": {{"reader"}, {"1", "2"}}, "o'{1}": {{"writer"}, {"3"}}, "' OR '1'='1": {nil, nil}, "x'; DROP TABLE people; --": {nil, nil},
		} {
			got, err := store.Query(t.Context(), "select\trole, level FROM people WHERE name = {1} ORDER BY level;", []string{"unused", name})
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
			}
		}
		for query, want := range map[string]string{
			"DELETE FROM people": "one SELECT", "SELECT 1; DELETE FROM people": "one SELECT",
			"SELECT role FROM people WHERE name = '{0}'": "without quotes", "SELECT role FROM people WHERE name = {1}": "only 1 params",
			"SELECT n FROM (WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 20000) SELECT n FROM r) AS a": "more than 10000",
		} {
			if _, err := store.Query(t.Context(), query, []string{"ana"}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %s", query, err, want)
			}
		}
	})
}

func TestLDAPQueries(t *testing.T) {
	for _, c := range [][3]string{
		{";mail,sn;{0}", `CORP\a*`, ` CORP\a* mail sn`},
		{`uid={0};mail;CORP\anyone`, "a)(uid=*;x", `(uid=a\29\28uid=\2a;x) CORP\anyone mail`},
		{"(&(uid={0})(o=x));mail;sn", "{0}", "(&(uid={0})(o=x))  mail sn"},
	} {
		q, err := parseQuery(c[0], []string{c[1]})
		if got := q.filter + " " + q.account + " " + strings.Join(q.attributes, " "); err != nil || got != c[2] {
			t.Errorf("%s with %s: got %s, %v; want %s", c[0], c[1], got, err, c[2])
		}
	}
	for _, query := range []string{"uid={0}", ";tokenGroups(x);{0}", "uid={1};mail"} {
		if _, err := parseQuery(query, []string{"a"}); err == nil {
			t.Errorf("%s is accepted", query)
		}
	}
}

func TestASQLiteFileIsLeftAloneAndMayBeReplaced(t *testing.T) {
	dir := t.TempDir()
	store := &SQL{Source: filepath.Join(dir, "roles.db")}
	defer store.Close()
	if _, err := store.Query(t.Context(), "SELECT 1", nil); err == nil {
		t.Error("a file that is not there answers")
	}
	for _, role := range []string{"admin", "reader"} {
		export, err := sql.Open("sqlite", filepath.Join(dir, "export.db"))
		check(t, err)
		_, err = export.ExecContext(t.Context(), `CREATE TABLE roles AS SELECT '`+role+`' AS role`)
		check(t, errors.Join(err, export.Close(), os.Rename(filepath.Join(dir, "export.db"), store.Source)))
		before, err := os.ReadFile(store.Source)
		check(t, err)
		if got, err := store.Query(t.Context(), "SELECT role FROM roles", nil); err != nil || got[0][0] != role {
			t.Errorf("got %v, %v; want %s", got, err, role)
		}
		if after, _ := os.ReadFile(store.Source); !bytes.Equal(before, after) {
			t.Error("reading changed the file")
		}
	}
}
