subroutine stretch(factor, xs, count) bind(c)
    use iso_c_binding
    real(c_double), value :: factor
    integer(c_int64_t), value :: count
    real(c_double), intent(inout) :: xs(count)
    xs = factor * xs
end subroutine
