package filterapi_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/lameduck-mesh/lameduck/internal/drain"
	"github.com/lameduck-mesh/lameduck/internal/filterapi"
)

// A field that is added to the rule and not to the encoding fails here.
func TestEveryFieldSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		question := rapid.Make[filterapi.Question]().Draw(t, "question")
		var gotQuestion filterapi.Question
		if err := gotQuestion.Decode(question.Encode()); err != nil || gotQuestion != question {
			t.Fatalf("got %+v, %v", gotQuestion, err)
		}
		answer := rapid.Make[filterapi.Answer]().Draw(t, "answer")
		answer.Decision.Cause = drain.QuietPeriod
		var gotAnswer filterapi.Answer
		if err := gotAnswer.Decode(answer.Encode()); err != nil || gotAnswer != answer {
			t.Fatalf("got %+v, %v", gotAnswer, err)
		}
	})
}
