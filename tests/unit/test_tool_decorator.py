from dcc_skills.library.refusal import tool


def test_a_whole_number_reaches_an_int_parameter_as_an_int_however_it_is_annotated():
    @tool
    def main(count: int, limit: "int | None", size: float, bare):
        return [type(each) for each in (count, limit, size, bare)]

    assert main(count=8.0, limit=2.0, size=1.0, bare=1.0) == [int, int, float, float]
