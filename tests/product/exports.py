"""One made-up curve, in the layouts in which instruments and their programs save it."""

import io

import numpy as np
import openpyxl

X = np.arange(1, 25) / 4
Y = (3 * np.exp(-X / 2) + np.random.default_rng(0).normal(0, 0.02, len(X))).round(4)


def lines(form="{x},{y}", start=0, stop=None):
    """Returns some of the rows, where `form` may also use the row's number `n`."""
    rows = enumerate(zip(X, Y, strict=True))
    return "".join([form.format(n=n, x=x, y=y) + "\n" for n, (x, y) in rows][start:stop])


def beside(settings, form, rest):
    """Returns the rows with a setting in each of the first, and `rest` in the others."""
    rows = lines(form.replace("{s}", "@")).splitlines(keepends=True)
    settings = [*settings, *[rest] * len(rows)]
    return "".join(row.replace("@", own) for row, own in zip(rows, settings, strict=False))


def as_workbook(text, delimiter=","):
    """Returns the lines as the rows of a worksheet, with the numbers stored as numbers."""

    def typed(cell):
        try:
            return float(cell)
        except ValueError:
            return cell or None

    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append(list(map(typed, line.split(delimiter))))
    book.save(content := io.BytesIO())
    return content.getvalue()


ROWS, TABS, SPACED = lines(), lines("{x}\t{y}"), lines("  {x:8.2f}  {y:9.4f}")
GERMAN = lines("{x};{y}").replace(".", ",")
SETTINGS = "".join(f"Setting {letter}{n},{n + 1}.5\n" for letter in "ab" for n in range(30))
SCOPE = ["Record Length,2.4e+01", "Sample Interval,2.5e-01", "Source,CH1", ",", "Probe Atten,10"]

# Each has the names of the columns that hold X and Y. Without a header, those are their numbers.
EXPORTS = {
    "units": ("t", "U", f"t,U\ns,V\n{ROWS}"),
    "units in brackets, and a gap": ("Time", "Channel A", f"Time,Channel A\n(ms),(mV)\n\n{ROWS}"),
    "an unknown unit": ("age", "size", f"age,size\ndays,wingspans\n{ROWS}"),
    "a column without a unit": ("t", "ratio", f"t,ratio\ns,1\n{ROWS}"),
    "a unit for one column": ("n", "U", f"n,U\n,mV\n{ROWS}"),
    "units with figures": ("k", "rate", f"k,rate\n1/cm,1/s\n{ROWS}"),
    "a per cent sign first": ("strain", "stress", f"strain,stress\n%,MPa\n{ROWS}"),
    "names that could be units": ("s", "V", f"Lab notes\ns,V\nm,mL\n{ROWS}"),
    "settings on the header": ("t", "V", f"Gain,3\nOperator,Ann\nt,V\n{ROWS}"),
    "settings on names like units": ("hour", "B2", f"Plate,7\nUser,none\nhour,B2\n{ROWS}"),
    "more settings than rows": ("t", "U", f"{SETTINGS}t,U\ns,V\n{ROWS}"),
    "settings and no header": ("1", "2", f"Mode,fast\nGain,3\nRate,4\n{ROWS}"),
    "a small table of settings": ("t", "U", f"gain,offset\n2,0.1\n\nt,U\n{ROWS}"),
    "a header over two lines": ("t", "Mass\n(kg)", f't,"Mass\n(kg)"\ns,kg\n{ROWS}'),
    "#count": ("#count", "y", f"#count,y\n{ROWS}"),
    "#count among comments": ("#count", "y", f"# by Ann, today\n#count,y\n# go, now\n{ROWS}"),
    "wavelengths": ("450", "550", "wavelength,450,550\n" + lines("{n},{x},{y}")),
    "years under a title": ("2019", "2020", "Yield\n\na,2019,2020\n" + lines("{n},{x},{y}")),
    "only numbers as names": ("450", "550", f"450,550\n{ROWS}"),
    "numbers over units": ("450", "550", "t,450,550\ns,AU,AU\n" + lines("{n},{x},{y}")),
    "a number, then a gap": ("nm", "450", f"nm,450\n\n{ROWS}"),
    "rows commented out": (
        "t",
        "U",
        f"t,U\n#0,9\n{lines(stop=9)}# 2.3,7\n# probe slipped\n{lines(start=9)}#9,9\n",
    ),
    "most rows commented out": (
        "x",
        "y",
        "n,x,y\n" + lines("#{n},{x},0") * 2 + lines("{n},{x},{y}"),
    ),
    "a named row commented out": ("x", "y", "id,x,y\n#p,9,9\n" + lines("p{n},{x},{y}")),
    "names that start with #": ("x", "y", "id,x,y\n" + lines("#{n},{x},{y}")),
    "an end marker": ("t", "U", f"t,U\n{ROWS}END\n"),
    "a DOS end of file": ("t", "U", f"t,U\n{ROWS}\x1a"),
    "a marker among the rows": (
        "t",
        "U",
        f"t,U\n{lines(stop=12)}--- paused ---\nResumed\n{lines(start=12)}",
    ),
    "rules": ("t", "U", f"t,U\n---,---\n{ROWS}===,===\n"),
    "a result on the rows": ("t", "U", f"t,U\n{ROWS}Max,2.7\n"),
    "results on the rows": ("t", "U", f"t,U\n{ROWS}Lifetime,2.0\nOffset,0.01\n"),
    "a result after a gap": ("t", "U", f"t,U\n{ROWS}\nLifetime,2.0\n"),
    "a table of results": ("t", "U", f"t,U\n{ROWS}\nFit\ntau,U0\n2.0,3.0\n"),
    "results under a title": ("t", "U", f"t,U\n{ROWS}\nFit\n2.0,3.0\n"),
    "statistics under named rows": (
        "x",
        "y",
        "id,x,y\n" + lines("p{n},{x},{y}") + f"Mean,{X.mean()},{Y.mean()}\nSD,1.7,0.7\nMax,6,2.7\n",
    ),
    "results under named rows": (
        "x",
        "y",
        "id,x,y\n" + lines("p{n},{x},{y}") + "\nFit\nSlope,1.7,0.7\n",
    ),
    "settings on the right": (
        "t",
        "U",
        "t,U,,Gain,3\n" + beside(["Mode,fast", "Rate,4"], "{x},{y},,{s}", ","),
    ),
    "settings on the right, ragged": (
        "t",
        "U",
        "t,U\n" + beside([",Mode,fast", ",Rate,4"], "{x},{y}{s}", ""),
    ),
    "Tektronix": ("1", "2", beside(SCOPE, "{s},,{x},{y},", ",")),
    "Tektronix, with units": (
        "1",
        "2",
        beside(['"Record Length",24,"Points"', '"Sample Interval",0.25,s'], "{s},{x},{y}", ",,"),
    ),
    "Keysight": ("x-axis", "2", "x-axis,1,2\nsecond,Volt,Volt\n" + lines("{x:+E},{n},{y:+E}")),
    "Rigol": ("X", "CH1", "X,CH1,Start,Increment,\nSequence,Volt,-6e-3,1e-5\n" + lines("{x},{y},")),
    "LeCroy": (
        "Time",
        "Ampl",
        "SCOPE,1234,Waveform\nSegments,1,SegmentSize,24\nSegment,TrigTime,Since\n"
        f"#1,05-Jan-2024 10:00:00,0\nTime,Ampl\n{ROWS}",
    ),
    "Ocean Optics": (
        "1",
        "2",
        "Data from lamp.txt Node\n\nDate: Fri Jan 05 10:00:00 CET 2024\nBoxcar width: 0\n"
        f"Pixels: 24\n>>>>>Begin Spectral Data<<<<<\n{TABS}>>>>>End Spectral Data<<<<<\n",
    ),
    "JASCO": (
        "1",
        "2",
        "TITLE\tdye\nXUNITS\tNANOMETERS\nNPOINTS\t24\nYUNITS\tABSORBANCE\nXYDATA\n"
        f"{TABS}\n##### Extended Information\n[Comments]\nSample name\tdye\nBandwidth\t2.0 nm\n",
    ),
    "Cary": (
        "Wavelength (nm)",
        "Abs",
        "dye,,\nWavelength (nm),Abs,\n"
        + lines("{x},{y},")
        + "\ndye\nCollection Time: 1/5/2024 10:00:00 AM\nStart (nm)  800.0\nBaseline, none\n",
    ),
    "Avantes": (
        "Wave",
        "Sample",
        "Integration time [ms]: 10,00\nAveraging Nr. [scans]: 1\n\nWave   ;Sample\n"
        f"[nm]   ;[counts]\n\n{GERMAN}",
    ),
    "diffractometer": (
        "2theta",
        "I",
        f"[Conditions]\nAnode,Cu\nK-Alpha1,1.5406\n[Scan points]\n2theta,I\ndeg,cps\n{ROWS}",
    ),
    "plate reader": (
        "A1",
        "A2",
        "Software Version\t3.1\n\nPlate Type\t96 WELL\nRead\tAbsorbance\n\n600\n\nTime\tA1\tA2\n"
        + lines("0:{n:02}:00\t{x}\t{y}")
        + "\nResults\n\t1\t2\nA\t0.5\t0.6\tMax V\n\t0.9\t0.8\tR-Squared\n",
    ),
    "Campbell TOA5": (
        "Batt",
        "Temp",
        '"TOA5","Site","CR1000","1234","Std.32","CPU:a.CR1","5678","Hourly"\n'
        '"TIMESTAMP","RECORD","Batt","Temp"\n"TS","RN","Volts","Deg C"\n"","","Min","Avg"\n'
        + lines('"2024-01-05 {n:02}:00:00",{n},{x},{y}'),
    ),
    "logger with dates in words": (
        "x",
        "y",
        "Serial: 77\nwhen,x,y\n,V,°C\n" + lines("Jan 5 {n:02}:00,{x},{y}") + "*** stopped ***\n",
    ),
    "NOAA buoy": (
        "WSPD",
        "WVHT",
        "#YY  MM DD WSPD WVHT\n#yr  mo dy m/s     m\n" + lines("2024 01 {n:02} {x}  {y}"),
    ),
    "NOAA trends": (
        "decimal",
        "average",
        "# Use of these data, in short; ask first.\n" * 250
        + "#\n# year  decimal  average\n"
        + lines("  2024  {x}   {y}"),
    ),
    "Instron": (
        "Extension",
        "Load",
        'Specimen label,"A"\nWidth,"10.0",mm\n\nResults Table 1\n,Modulus,Peak\n,(MPa),(N)\n'
        '1,"210.5","3.1"\n\nTime,Extension,Load\n(s),(mm),(N)\n' + lines('"{n}","{x}","{y}"'),
    ),
    "Zwick": (
        "Dehnung",
        "Kraft",
        f'"Dicke";2,0;"mm"\n"Probe 1";"Probe 1"\n"Dehnung";"Kraft"\n"%";"N"\n{GERMAN}',
    ),
    "Gamry": (
        "T",
        "Im",
        "EXPLAIN\nTAG\tCV\nSCANRATE\tQUANT\t1.0E+002\tScan rate\nCURVE\tTABLE\t24\n"
        "\tPt\tT\tIm\tOver\n\t#\ts\tA\tbits\n"
        + lines("\t{n}\t{x}\t{y}\t...........")
        + "EXPERIMENTABORTED\tTOGGLE\tT\tAborted\n",
    ),
    "CH Instruments": (
        "Potential/V",
        "Current/A",
        "Jan. 5, 2024   10:00:00\nInit E (V) = 0\n\nSegment 1:\nEp = 0.25V\n\n"
        "Potential/V, Current/A\n\n" + lines("{x}, {y}"),
    ),
    "Origin": ("Time", "Signal", f"Time\tSignal\ns\tmV\n\tfirst sample\n{TABS}"),
    "LabVIEW": (
        "X_Value",
        "Voltage",
        "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\n***End_of_Header***\t\n\t\n"
        "Channels\t1\t\nSamples\t24\t\nDelta_X\t0.25\t\n***End_of_Header***\t\t\n"
        f"X_Value\tVoltage\tComment\n{lines('{x}	{y}	start', stop=1)}{lines('{x}	{y}', 1)}",
    ),
    "commas only around the rows": (
        "t",
        "U",
        "Name, first, last\n" * 40 + f"t\tU\n{TABS}Done, with no errors\n",
    ),
    "aligned, in prose": (
        "t",
        "U",
        f"Decay of the capacitor\nGain = 3, fast\n\n   t    U\n  (s)  (V)\n  ---  ---\n{SPACED}"
        "End of data\nTotal time 6 s\n",
    ),
    "aligned, with a marker": ("1", "2", f"Lamp test\nExposure (ms): 30\n[data]\n{SPACED}[end]\n"),
    "aligned, with spaces in names": ("Time (s)", "Peak load", f"Time (s)   Peak load\n{SPACED}"),
    "NumPy, with units": ("t [s]", "U [V]", f"# Decay\n# t [s] U [V]\n{SPACED}"),
    "decimal commas, and peaks": (
        "Time (min)",
        "Signal",
        f"Device: X\n\nTime (min);Signal\n{GERMAN}\nPeaks\nNo;RT;Area\n1;2,3;455,1\n2;3,4;12,5\n",
    ),
    "decimal commas in markers": ("1", "2", f"Gain: 2,5\nRate: 1,0\nBegin\n{GERMAN}End, at 6,0\n"),
    "decimal commas and tabs": ("1", "2", "A, B, C\nBegin\n" + GERMAN.replace(";", "\t")),
    "labelled rows of the header": ("x", "y", "Name:,x,y\nUnits:,V,A\n" + lines("{n},{x},{y}")),
    "no units": ("x", "y", f"x,y\n-,-\n{ROWS}Status,OK\n"),
    "numbers over named rows": ("450", "550", "id,450,550\n-,AU,AU\n" + lines("p{n},{x},{y}")),
    "MATLAB": ("t", "U", f"% Decay\n% t U\n{SPACED}"),
    "NumPy, with a row commented out": ("t", "U", f"# t U\n# 0 9\n{SPACED}"),
    "Tektronix, with a row commented out": (
        "1",
        "2",
        beside(SCOPE, "{s},,{x},{y},", ",") + "#,,,9,9,\n",
    ),
    "units beside a remark": ("t", "U", "t,U,state\ns,V,ok\n" + lines("{x},{y},ok")),
    "double-spaced": ("t", "U", f"t,U\ns,V\n{ROWS}END\n".replace("\n", "\n\n")),
}
