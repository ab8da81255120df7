package query_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/lameduck-mesh/lameduck/internal/filter/drain"
	"github.com/lameduck-mesh/lameduck/internal/filter/query"
)

// A field that is added to the rule and not to the encoding fails here.
func TestEveryFieldSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		question := rapid.Make[query.Question]().Draw(t, "question")
		var gotQuestion query.Question
		if err := gotQuestion.Decode(question.Encode()); err != nil || gotQuestion != question {
			t.Fatalf("got %+v, %v", gotQuestion, err)
		}
		answer := rapid.Make[query.Answer]().Draw(t, "answer")
		answer.Decision.Cause = drain.QuietPeriod
		var gotAnswer query.Answer
		if err := gotAnswer.Decode(answer.Encode()); err != nil || gotAnswer != answer {
			t.Fatalf("got %+v, %v", gotAnswer, err)
		}
	})
}
