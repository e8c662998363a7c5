package prices

import (
	"reflect"
	"strings"
	"testing"
)

func TestFindTakesTheClosestRowAndTier(t *testing.T) {
	for _, c := range []struct {
		Key
		tb, want float64
	}{
		{Key{"aws", "eu-west-1", Egress, ""}, 0, 0.09},
		{Key{"aws", "eu-west-1", Egress, ""}, 60, 0.07},
		{Key{"aws", "us-east-1", Transfer, "us-east-2"}, 0, 0.01},
		{Key{"aws", "us-east-1", Transfer, "eu-west-1"}, 0, 0.02},
		{Key{"gcp", "europe-west1", Transfer, "europe-west4"}, 0, 0.02},
		{Key{"gcp", "europe-west1", Transfer, "australia-southeast1"}, 0, 0.15},
		{Key{"gcp", "europe-west1", Transfer, "us-east1"}, 0, 0.08},
		{Key{"gcp", "us-east1", Retrieval, "coldline"}, 0, 0.02},
		{Key{"aws", "mars-1", Egress, ""}, 0, -1},
		{Key{"openstack", "", Storage, ""}, 0, -1},
	} {
		if r, known := List().Find(c.Key, c.tb); known != (c.want >= 0) || known && *r.Price != c.want {
			t.Errorf("%+v gave %+v", c, r)
		}
	}
}

func TestAnEditedExportReplacesOnlyWhatChanged(t *testing.T) {
	edited, err := Parse([]byte(strings.NewReplacer("aws,eu-*,egress,,10,0.085", "aws,eu-*,egress,,10,0.06", "aws,*,put,,,0.005", "aws,*,put,,,").Replace(string(List().CSV()))))
	if err != nil {
		t.Fatal(err)
	}
	changes := edited.Without(List())
	table := List().With(changes)
	if r, _ := table.Find(Key{"aws", "eu-west-1", Egress, ""}, 20); len(changes) != 5 || *r.Price != 0.06 {
		t.Errorf("%d rows changed, and the tier costs %v", len(changes), *r.Price)
	}
	if r, known := table.Find(Key{"aws", "eu-west-1", Put, ""}, 0); known {
		t.Errorf("an empty price gave %v", *r.Price)
	}
}

func TestParseReadsWhatSpreadsheetsSave(t *testing.T) {
	want := Table{{Key: Key{"aws", "eu-*", Egress, ""}, Price: new(0.09)}, {Key: Key{"aws", "*", Get, ""}, Price: new(0.0004)}}
	for _, text := range []string{
		"cloud,region,item,price\naws,eu-*,egress,0.09\naws,,get,0.0004",
		"\ufeffsep=;\r\nOur prices;;;\r\n;;;\r\nCloud;Region;Item;Price;\r\nAWS;EU-*;Egress;0,09;\r\n;;;\r\naws;*;get;4,00E-04;\r\n",
		"price\titem\tnotes\tregion\tcloud\r$0.09 \tegress\ta \"deal\"\teu-*\taws\r.0004\tget\t\t\taws\r",
		"cloud, region, item, price\naws, eu-*, egress, \"0,090\"\naws, *, get, 4e-4\n",
	} {
		if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %s, %v", text, got.CSV(), err)
		}
	}
	for row, says := range map[string]string{
		`aws,*,get,,,"1,200"`:         "thousands or a fraction",
		"aws,*,get,,,0,5,$/1000,":     "more cells",
		"aws,*,get,,,0,5":             "priced in $/1000",
		"aws,*,get,,,n/a":             "line 2: price",
		"aws,*,get,,,-1":              "0 or more",
		"aws,*,get,,,0.09 €":          "not a number",
		"awz,*,get,,,1":               "cloud",
		"aws,eu-west-1.,get,,,1":      "region",
		"aws,*,fetch,,,1":             "not one of",
		"aws,=cmd(),get,,,1":          "region",
		"aws,*,machine,,,1":           "needs one",
		"aws,*,egress,,10,1":          "from_tb of 0",
		"aws,*,get,,,1\naws,,get,,,2": "line 3: line 2",
	} {
		if _, err := Parse([]byte("cloud,region,item,kind,from_tb,price,unit\n" + row)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gave %v", row, err)
		}
	}
}
